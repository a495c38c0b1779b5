---
- name: Make the coordinator's user
  ansible.builtin.include_role:
    name: pgduel_service
    tasks_from: account
  vars:
    pgduel_service_account: pgduel-coordinator
    pgduel_service_home: "{{ pgduel_store }}"

- name: Make the store's folder
  ansible.builtin.file:
    path: "{{ pgduel_store }}"
    state: directory
    owner: pgduel-coordinator
    group: pgduel-coordinator
    mode: "0700"

- name: Run the coordinator
  ansible.builtin.include_role:
    name: pgduel_service
  vars:
    pgduel_service_name: pgduel-coordinator
    pgduel_service_user: pgduel-coordinator
    pgduel_service_arguments: [coordinator, --dir, "{{ pgduel_store }}"]
    pgduel_service_options: "{{ ['--listen', pgduel_listen] + (['--http', pgduel_http] if pgduel_http else []) }}"

- name: Enrol the users
  ansible.builtin.include_tasks: user.yml
  loop: "{{ pgduel_users }}"
  loop_control:
    loop_var: pgduel_user
  when: not ansible_check_mode
