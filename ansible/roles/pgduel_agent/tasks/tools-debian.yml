---
- name: Install the packages
  ansible.builtin.apt:
    name: [build-essential, bison, flex, perl, patch, pkg-config, libicu-dev, libreadline-dev, zlib1g-dev, git]
    install_recommends: false
    cache_valid_time: 3600
