---
- name: Make the group {{ pgduel_service_account }}
  ansible.builtin.group:
    name: "{{ pgduel_service_account }}"
    system: true

- name: Make the user {{ pgduel_service_account }}
  ansible.builtin.user:
    name: "{{ pgduel_service_account }}"
    group: "{{ pgduel_service_account }}"
    system: true
    home: "{{ pgduel_service_home }}"
    create_home: false
    shell: "{{ '/usr/bin/false' if pgduel_is_mac else '/usr/sbin/nologin' }}"
