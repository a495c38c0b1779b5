---
# The coordinator comes first, for it enrols the agents.
- name: Set up the coordinator
  hosts: pgduel_coordinator
  become: true
  roles:
    - pgduel_coordinator

- name: Set up the agents
  hosts: pgduel_agents
  become: true
  roles:
    - pgduel_agent
