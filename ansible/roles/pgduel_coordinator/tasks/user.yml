---
# A user who is enrolled already is left alone, for their key may be on another machine.
- name: Enrol the user {{ pgduel_user }}
  ansible.builtin.import_tasks: enrol.yml
  vars:
    pgduel_party: [user, "{{ pgduel_user }}"]

- name: Save the new credentials
  when: pgduel_coordinator_enrolled is changed
  delegate_to: localhost
  become: false
  block:
    - name: Make their folder
      ansible.builtin.file:
        path: "{{ pgduel_user_keys }}"
        state: directory
        mode: "0700"

    - name: Write them
      ansible.builtin.copy:
        content: "{{ pgduel_coordinator_key.content | b64decode }}"
        dest: "{{ pgduel_user_keys }}/{{ pgduel_user }}.key"
        mode: "0600"
      no_log: true
      diff: false
