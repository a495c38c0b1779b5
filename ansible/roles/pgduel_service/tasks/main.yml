---
# Takes pgduel_service_name, _user, _arguments (those that its systemd unit has), _options, and
# _inputs (files on the host). It is restarted whenever one of these, or the program, is new.
- name: Read the checksums of what it runs on
  ansible.builtin.stat:
    path: "{{ item }}"
  loop: "{{ [pgduel_program] + pgduel_service_inputs | default([]) }}"
  register: pgduel_service_files

# Kept in the service's definition, so that a run that fails halfway loses no restart.
- name: Sum them up
  ansible.builtin.set_fact:
    pgduel_service_revision: >-
      {{ pgduel_service_files.results | map(attribute='stat.checksum', default='') | join | hash('sha1') }}

- name: Define and start {{ pgduel_service_name }}
  ansible.builtin.include_tasks: "{{ 'launchd' if pgduel_is_mac else 'systemd' }}.yml"
