---
- name: Make the credentials' folder
  ansible.builtin.file:
    path: "{{ pgduel_agent_key | dirname }}"
    state: directory
    owner: root
    mode: "0700"

- name: Look for credentials
  ansible.builtin.stat:
    path: "{{ pgduel_agent_key }}"
  register: pgduel_agent_known

- name: Enrol a new or reinstalled host
  when: not pgduel_agent_known.stat.exists and not ansible_check_mode
  block:
    - name: Ask the coordinator
      ansible.builtin.include_role:
        name: pgduel_coordinator
        tasks_from: enrol
      vars:
        pgduel_party: [agent, "{{ inventory_hostname }}"]

    - name: Write the credentials
      ansible.builtin.copy:
        content: "{{ pgduel_coordinator_key.content | b64decode }}"
        dest: "{{ pgduel_agent_key }}"
        owner: root
        mode: "0600"
      no_log: true
      diff: false

- name: Follow a coordinator that has moved
  ansible.builtin.lineinfile:
    path: "{{ pgduel_agent_key }}"
    regexp: "^url = "
    line: url = {{ pgduel_url | to_json }}
  no_log: true
  diff: false
  when: pgduel_agent_known.stat.exists
