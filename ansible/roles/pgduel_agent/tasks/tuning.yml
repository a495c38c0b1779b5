---
- name: Look for the tuning script
  ansible.builtin.stat:
    path: "{{ pgduel_agent_tuner }}"
  register: pgduel_agent_tuned

- name: Tune
  when: pgduel_tune | bool
  block:
    - name: Install the tuning script
      ansible.builtin.copy:
        src: quiet-{{ ansible_facts.system | lower }}.sh
        dest: "{{ pgduel_agent_tuner }}"
        mode: "0755"

    - name: Tune a Mac, whose settings last
      ansible.builtin.command:
        argv: ["{{ pgduel_agent_tuner }}", "on"]
        creates: /var/db/pgduel-quiet
      when: pgduel_is_mac

    - name: Install the tuning unit
      ansible.builtin.copy:
        src: pgduel-quiet.service
        dest: /etc/systemd/system/
        mode: "0644"
      when: not pgduel_is_mac

    - name: Tune Linux, now and at every boot
      ansible.builtin.systemd_service:
        name: pgduel-quiet
        enabled: true
        daemon_reload: true
        state: started
      when: not pgduel_is_mac

- name: Undo the tuning
  when: not pgduel_tune | bool and pgduel_agent_tuned.stat.exists
  block:
    - name: Stop the tuning unit
      ansible.builtin.systemd_service:
        name: pgduel-quiet
        enabled: false
        state: stopped
      when: pgduel_has_systemd

    - name: Restore a Mac's settings
      ansible.builtin.command:
        argv: ["{{ pgduel_agent_tuner }}", "off"]
        removes: /var/db/pgduel-quiet
      when: pgduel_is_mac

    - name: Remove its files
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: [/etc/systemd/system/pgduel-quiet.service, "{{ pgduel_agent_tuner }}"]
