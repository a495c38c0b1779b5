---
- name: Read the checkout's commit  # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: [git, -C, "{{ pgduel_checkout }}", rev-parse, --short=12, HEAD]
  delegate_to: localhost
  become: false
  register: pgduel_binary_commit
  changed_when: false
  check_mode: false

- name: Read the installed version
  ansible.builtin.command:
    argv: ["{{ pgduel_program }}", --version]
  register: pgduel_binary_installed
  changed_when: false
  failed_when: false
  check_mode: false

- name: Build that commit
  when:
    - "'(' ~ pgduel_binary_commit.stdout ~ ')' not in pgduel_binary_installed.stdout | default('')"
    - not ansible_check_mode
  block:
    - name: Make a place for the archive
      ansible.builtin.tempfile:
        suffix: .tar
      delegate_to: localhost
      become: false
      register: pgduel_binary_archive

    - name: Pack the commit  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [git, -C, "{{ pgduel_checkout }}", archive, -o, "{{ pgduel_binary_archive.path }}", HEAD]
      delegate_to: localhost
      become: false
      changed_when: true

    - name: Install a C compiler
      ansible.builtin.apt:
        name: [build-essential, ca-certificates, curl]
        install_recommends: false
        cache_valid_time: 3600
      when: not pgduel_is_mac

    - name: Send the source
      ansible.builtin.copy:
        src: "{{ pgduel_binary_archive.path }}"
        dest: "{{ pgduel_build_folder }}/"
        mode: "0644"
      register: pgduel_binary_sent

    - name: Compile it
      ansible.builtin.script:
        cmd: build.sh {{ pgduel_binary_sent.dest | quote }}
      environment:
        PGDUEL_COMMIT: "{{ pgduel_binary_commit.stdout }}"
      changed_when: true

    - name: Put the program in place
      ansible.builtin.copy:
        remote_src: true
        src: "{{ pgduel_build_folder }}/target/release/pgduel"
        dest: "{{ pgduel_program }}"
        owner: root
        mode: "0755"

  always:
    - name: Remove the archive
      ansible.builtin.file:
        path: "{{ pgduel_binary_archive.path }}"
        state: absent
      delegate_to: localhost
      become: false
      when: pgduel_binary_archive.path is defined
