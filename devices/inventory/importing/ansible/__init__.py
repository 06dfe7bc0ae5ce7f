"""Reading a static Ansible inventory as Ansible does, without running any of it."""
