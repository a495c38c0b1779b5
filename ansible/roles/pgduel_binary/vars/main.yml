---
pgduel_hub: "{{ groups.pgduel_coordinator[0] }}"
pgduel_is_mac: "{{ ansible_facts.os_family == 'Darwin' }}"
pgduel_has_systemd: "{{ ansible_facts.service_mgr == 'systemd' }}"
pgduel_program: /usr/local/bin/pgduel
pgduel_store: /var/lib/pgduel-coordinator
pgduel_build_folder: /var/cache/pgduel-build
