---
# Takes pgduel_party, a role and a name. Leaves new credentials in pgduel_coordinator_key, and none on the coordinator.
- name: Issue credentials
  delegate_to: "{{ pgduel_hub }}"
  become: true
  vars:
    pgduel_coordinator_file: "{{ pgduel_store }}/{{ pgduel_party | join('-') | hash('sha1') }}.key"
  block:
    - name: Revoke the old ones
      ansible.builtin.command:
        argv: "{{ pgduel_as_coordinator + ['revoke', '--'] + pgduel_party }}"
      register: pgduel_coordinator_revoked
      changed_when: pgduel_coordinator_revoked.rc == 0
      failed_when: pgduel_coordinator_revoked.rc != 0 and 'is enrolled' not in pgduel_coordinator_revoked.stderr
      when: pgduel_party[0] == 'agent'

    - name: Enrol
      ansible.builtin.command:
        argv: "{{ pgduel_as_coordinator + ['enroll', '--url', pgduel_url, '--out', pgduel_coordinator_file, '--'] + pgduel_party }}"
      register: pgduel_coordinator_enrolled
      changed_when: pgduel_coordinator_enrolled.rc == 0
      failed_when: pgduel_coordinator_enrolled.rc != 0 and 'already enrolled' not in pgduel_coordinator_enrolled.stderr

    - name: Read them
      ansible.builtin.slurp:
        src: "{{ pgduel_coordinator_file }}"
      register: pgduel_coordinator_key
      no_log: true
      when: pgduel_coordinator_enrolled.rc == 0

  always:
    - name: Remove the coordinator's copy
      ansible.builtin.file:
        path: "{{ pgduel_coordinator_file }}"
        state: absent
