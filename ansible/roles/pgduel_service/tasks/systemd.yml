---
- name: Install the unit
  ansible.builtin.copy:
    src: "{{ pgduel_checkout }}/packaging/{{ pgduel_service_name }}.service"
    dest: /etc/systemd/system/
    mode: "0644"
  register: pgduel_service_unit

- name: Write its options
  ansible.builtin.template:
    src: options.j2
    dest: /etc/default/{{ pgduel_service_name }}
    mode: "0644"
  register: pgduel_service_written

- name: Start it
  ansible.builtin.systemd_service:
    name: "{{ pgduel_service_name }}"
    enabled: true
    daemon_reload: "{{ pgduel_service_unit is changed }}"
    state: "{{ 'restarted' if pgduel_service_unit is changed or pgduel_service_written is changed else 'started' }}"
  when: pgduel_has_systemd

- name: Say how to start it without systemd
  ansible.builtin.debug:
    msg: >-
      systemd is not running. As {{ pgduel_service_user }}, start:
      {{ ([pgduel_program] + pgduel_service_arguments + pgduel_service_options) | map('quote') | join(' ') }}
  when: not pgduel_has_systemd
