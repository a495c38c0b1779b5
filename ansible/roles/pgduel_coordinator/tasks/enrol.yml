---
# Takes pgduel_party, a role and a name. Leaves new credentials in pgduel_coordinator_key, and none on the coordinator.
- name: Issue credentials
  delegate_to: "{{ pgduel_hub }}"
  become: true
  become_user: pgduel-coordinator
  vars:
    pgduel_coordinator_file: "{{ pgduel_store }}/{{ pgduel_party | join('-') | hash('sha1') }}.key"
  block:
    - name: Revoke the old ones
      ansible.builtin.command:
        argv: "{{ [pgduel_program, 'revoke', '--dir', pgduel_store, '--'] + pgduel_party }}"
      register: pgduel_coordinator_revoked
      changed_when: pgduel_coordinator_revoked.rc == 0
      failed_when: pgduel_coordinator_revoked.rc != 0 and 'is enrolled' not in pgduel_coordinator_revoked.stderr
      when: pgduel_party[0] == 'agent'

    - name: Enrol
      ansible.builtin.command:
        argv: >-
          {{ [pgduel_program, 'enroll', '--dir', pgduel_store, '--url', pgduel_url, '--out', pgduel_coordinator_file, '--']
             + pgduel_party }}
      register: pgduel_coordinator_enrolled
      changed_when: pgduel_coordinator_enrolled.rc == 0
      failed_when: pgduel_coordinator_enrolled.rc != 0 and 'already enrolled' not in pgduel_coordinator_enrolled.stderr

    - name: Read them  # noqa: no-handler
      ansible.builtin.slurp:
        src: "{{ pgduel_coordinator_file }}"
      register: pgduel_coordinator_key
      no_log: true
      when: pgduel_coordinator_enrolled is changed

  always:
    - name: Remove the coordinator's copy
      ansible.builtin.file:
        path: "{{ pgduel_coordinator_file }}"
        state: absent
