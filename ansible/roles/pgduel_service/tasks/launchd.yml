---
# The coordinator's holds the link to its web pages, with their token.
- name: Make its log
  ansible.builtin.file:
    path: /var/log/{{ pgduel_service_name }}.log
    state: touch
    access_time: preserve
    modification_time: preserve
    owner: "{{ pgduel_service_user }}"
    mode: "0600"

- name: Install the job
  ansible.builtin.template:
    src: job.plist.j2
    dest: /Library/LaunchDaemons/{{ pgduel_service_name }}.plist
    owner: root
    group: wheel
    mode: "0644"
    validate: plutil -lint %s
  register: pgduel_service_written

- name: Ask whether it is running
  ansible.builtin.command: launchctl print system/{{ pgduel_service_name }}
  register: pgduel_service_loaded
  changed_when: false
  failed_when: false
  check_mode: false

- name: Load it anew
  when: "'state = running' not in pgduel_service_loaded.stdout or pgduel_service_written is changed"
  block:
    - name: Unload the old job
      ansible.builtin.command: launchctl bootout system/{{ pgduel_service_name }}
      when: pgduel_service_loaded.rc == 0
      changed_when: true
      # It fails while the job is still stopping, which the next task waits for.
      failed_when: false

    - name: Load the job
      ansible.builtin.command: launchctl bootstrap system /Library/LaunchDaemons/{{ pgduel_service_name }}.plist
      register: pgduel_service_started
      until: pgduel_service_started is succeeded
      retries: 30
      delay: 5
      changed_when: true
