---
- name: Look for an earlier calibration
  ansible.builtin.stat:
    path: "{{ pgduel_agent_calibration }}"
  register: pgduel_agent_calibrated

- name: Calibrate
  when: not pgduel_agent_calibrated.stat.exists
  block:
    - name: Check the known answers
      ansible.builtin.command:
        argv: ["{{ pgduel_program }}", calibrate, --base, "{{ pgduel_calibrate_with }}", --dir, "{{ pgduel_agent_calibration_dir }}", --run-as, pgduel]
      environment:
        # Homebrew's programs are not on root's.
        PATH: "{{ ansible_facts.env.PATH }}:/opt/homebrew/bin:/usr/local/bin"
      register: pgduel_agent_answers
      changed_when: true

    - name: Keep the report
      ansible.builtin.copy:
        content: "{{ pgduel_agent_answers.stdout }}\n"
        dest: "{{ pgduel_agent_calibration }}"
        mode: "0644"

    - name: Remove its build and its data
      ansible.builtin.file:
        path: "{{ pgduel_agent_calibration_dir }}"
        state: absent
