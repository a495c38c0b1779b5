---
- name: Look for Homebrew
  ansible.builtin.stat:
    path: "{{ '/opt/homebrew' if ansible_facts.machine == 'arm64' else '/usr/local' }}/bin/brew"
  register: pgduel_agent_brew

- name: Require Homebrew
  ansible.builtin.assert:
    that: pgduel_agent_brew.stat.exists
    fail_msg: Install Homebrew on this Mac first. It brings Apple's command line tools along.
    quiet: true

- name: Install the formulae
  ansible.builtin.command:
    argv: ["{{ pgduel_agent_brew.stat.path }}", install, "{{ item }}"]
    creates: "{{ pgduel_agent_brew.stat.path | dirname | dirname }}/opt/{{ item }}"
  loop: [bison, flex, gpatch, icu4c, pkgconf]
  # Homebrew refuses root.
  become: true
  become_user: "{{ pgduel_agent_brew.stat.pw_name }}"
