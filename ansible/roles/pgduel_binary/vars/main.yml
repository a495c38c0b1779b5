---
pgduel_hub: "{{ groups.pgduel_coordinator[0] }}"
pgduel_is_mac: "{{ ansible_facts.os_family == 'Darwin' }}"
pgduel_has_systemd: "{{ ansible_facts.service_mgr == 'systemd' }}"
pgduel_program: /usr/local/bin/pgduel
pgduel_store: /var/lib/pgduel-coordinator
pgduel_build_folder: /var/cache/pgduel-build
# Not by become_user: a fresh Debian has no sudo, and on a Mac that user cannot start in another's home.
pgduel_as_coordinator:
  - sh
  - -c
  - >-
    cd /; unset PGDUEL_CREDENTIALS;
    if command -v runuser >/dev/null; then exec runuser -u pgduel-coordinator -- "$@"; fi;
    exec sudo -u pgduel-coordinator "$@"
  - sh
  - "{{ pgduel_program }}"
  - --dir={{ pgduel_store }}
