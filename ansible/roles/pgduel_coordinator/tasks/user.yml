---
# A user who is enrolled already is left alone, for their key may be on another machine.
- name: Enrol the user {{ pgduel_user }}
  block:
    - name: Ask for credentials
      ansible.builtin.import_tasks: enrol.yml
      vars:
        pgduel_party: [user, "{{ pgduel_user }}"]

    - name: Make their folder
      ansible.builtin.file:
        path: "{{ pgduel_user_keys }}"
        state: directory
        mode: "0700"
      delegate_to: localhost
      become: false

    - name: Write them
      ansible.builtin.copy:
        content: "{{ pgduel_coordinator_key.content | b64decode }}"
        dest: "{{ pgduel_user_keys }}/{{ pgduel_user }}.key"
        mode: "0600"
      delegate_to: localhost
      become: false
      no_log: true
      diff: false
      when: pgduel_coordinator_enrolled.rc == 0

  rescue:
    - name: Revoke what could not be saved, so that the next run tries again
      ansible.builtin.command:
        argv: "{{ pgduel_as_coordinator + ['revoke', '--', 'user', pgduel_user] }}"
      changed_when: true
      when: pgduel_coordinator_enrolled.rc | default(1) == 0

    - name: Stop
      ansible.builtin.fail:
        msg: The credentials of {{ pgduel_user }} could not be made, or saved in {{ pgduel_user_keys }}.
