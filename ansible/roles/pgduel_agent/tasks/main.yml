---
- name: Install what PostgreSQL's build needs
  ansible.builtin.include_tasks: tools-{{ ansible_facts.os_family | lower }}.yml

- name: Make the user that jobs run as
  ansible.builtin.include_role:
    name: pgduel_service
    tasks_from: account
  vars:
    pgduel_service_account: pgduel
    pgduel_service_home: "{{ '/var/empty' if pgduel_is_mac else '/nonexistent' }}"

- name: Give the agent its credentials
  ansible.builtin.import_tasks: credentials.yml

- name: Tune the host, or undo that
  ansible.builtin.import_tasks: tuning.yml

- name: Let a new host prove itself
  ansible.builtin.import_tasks: calibration.yml
  when: pgduel_calibrate_with | length > 0 and not ansible_check_mode

- name: Run the agent
  ansible.builtin.include_role:
    name: pgduel_service
  vars:
    pgduel_service_name: pgduel-agent
    pgduel_service_user: root
    pgduel_service_arguments: [agent, --dir, /var/lib/pgduel-agent, --credentials, "{{ pgduel_agent_key }}", --run-as, pgduel]
    pgduel_service_options: >-
      {{ ['--cache-size=' ~ pgduel_cache_size]
         + pgduel_labels.items() | map('join', '=') | map('regex_replace', '^', '--label=') | list }}
    pgduel_service_inputs: ["{{ pgduel_agent_key }}"]

- name: Wait until the coordinator knows the agent
  ansible.builtin.command:
    argv: "{{ pgduel_as_coordinator + ['agents', '--format=json'] }}"
  delegate_to: "{{ pgduel_hub }}"
  become: true
  register: pgduel_agent_fleet
  until: >-
    pgduel_agent_fleet.stdout | default('[]', true) | from_json
    | selectattr('name', '==', inventory_hostname) | rejectattr('state', '==', 'offline') | list | length > 0
  retries: 20
  delay: 3
  changed_when: false
  when: (pgduel_is_mac or pgduel_has_systemd) and not ansible_check_mode
