---
# A pgduel for the host's platform, on the control machine. Without one, the host builds the checkout's HEAD.
pgduel_binary: ""
pgduel_checkout: "{{ role_path }}/../../.."
pgduel_port: "{{ hostvars[pgduel_hub].pgduel_port | default(7878) }}"
# Where agents and users reach the coordinator.
pgduel_url: >-
  {{ hostvars[pgduel_hub].pgduel_url
     | default('https://' ~ hostvars[pgduel_hub].ansible_host | default(pgduel_hub) ~ ':' ~ pgduel_port) }}
