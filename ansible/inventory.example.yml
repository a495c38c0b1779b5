---
# Copy this to inventory.yml. A host's name here is its agent's name.
all:
  vars:
    pgduel_users: [laptop]  # each gets credentials/NAME.key
  children:
    pgduel_coordinator:
      hosts:
        bench.example.org:
    pgduel_agents:
      hosts:
        epyc:
          ansible_host: epyc.example.org
          pgduel_labels: {disk: nvme}
          pgduel_tune: true
        mini:
          ansible_host: mini.example.org
          pgduel_cache_size: 100GB
