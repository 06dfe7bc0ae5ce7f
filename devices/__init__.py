"""Bytes and commands on other machines: links, the wire protocol, the helper, push, pull and exec."""
