---
# What can be checked without a host to change: the launchd job, by Python's parser of property lists.
- name: Check the launchd job
  hosts: localhost
  gather_facts: false
  vars:
    pgduel_program: /usr/local/bin/pgduel
    pgduel_service_name: pgduel-agent
    pgduel_service_user: root
    pgduel_service_revision: "0"
    pgduel_service_arguments: [agent]
    pgduel_service_options: ["--label=rack=<a & 'b'>"]
  tasks:
    - name: Parse it
      ansible.builtin.command:
        argv:
          - "{{ ansible_playbook_python }}"
          - -c
          - import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))
        stdin: "{{ lookup('ansible.builtin.template', 'roles/pgduel_service/templates/job.plist.j2') }}"
      register: pgduel_job
      changed_when: false

    - name: Compare it
      ansible.builtin.assert:
        that:
          - (pgduel_job.stdout | from_json).ProgramArguments == [pgduel_program, 'agent'] + pgduel_service_options
          - (pgduel_job.stdout | from_json).ProcessType == 'Interactive'
