---
pgduel_listen: 0.0.0.0:{{ pgduel_port }}
# A loopback address for the web pages, such as 127.0.0.1:7879. Their token is then in the file http-token of the store's folder.
pgduel_http: ""
# Who may submit jobs, and so run code on every agent.
pgduel_users: []
pgduel_user_keys: "{{ playbook_dir }}/credentials"
