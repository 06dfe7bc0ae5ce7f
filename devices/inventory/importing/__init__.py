"""Reading the devices that something else lists, such as an SSH config or an Ansible inventory."""
