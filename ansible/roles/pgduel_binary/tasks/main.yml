---
- name: Refuse what the roles cannot set up
  ansible.builtin.assert:
    that:
      - ansible_facts.os_family in ['Debian', 'Darwin']
      - groups.pgduel_coordinator | default([]) | length == 1
    fail_msg: A fleet has one host in the group pgduel_coordinator, and runs on the Debian family or macOS.
    quiet: true

- name: Look for the program's folder, which a new Mac lacks
  ansible.builtin.stat:
    path: "{{ pgduel_program | dirname }}"
  register: pgduel_binary_folder

- name: Make the program's folder
  ansible.builtin.file:
    path: "{{ pgduel_program | dirname }}"
    state: directory
    mode: "0755"
  when: not pgduel_binary_folder.stat.exists

- name: Copy the given program
  ansible.builtin.copy:
    src: "{{ pgduel_binary }}"
    dest: "{{ pgduel_program }}"
    owner: root
    mode: "0755"
  when: pgduel_binary | length > 0

- name: Build the program
  ansible.builtin.include_tasks: build.yml
  when: pgduel_binary | length == 0
