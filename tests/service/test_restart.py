"""`haul daemon restart`, with no systemd."""

from tests.support.programs import accepts, free_port, is_alive


def test_restart_takes_up_new_settings_and_opens_the_port_with_no_further_command(own_haul):
    before, port = own_haul.pid, free_port()
    own_haul.configure(f'listen = "127.0.0.1:{port}"')

    status = own_haul.json("daemon", "restart", env={"HAUL_LISTEN": ""})

    assert accepts(port)
    assert status["pid"] == own_haul.pid != before
    assert not is_alive(before)


def test_restart_starts_a_daemon_if_none_runs(own_haul):
    assert is_alive(own_haul.json("daemon", "restart")["pid"])


def test_the_daemon_is_left_running_if_the_config_is_bad_or_the_caller_is_a_key(own_haul):
    pid = own_haul.pid
    assert "own user" in own_haul.run("daemon", "restart", status=1, env={"HAUL_API_KEY": "haul_x"}).err
    own_haul.configure("lisen = 1")
    assert "lisen" in own_haul.run("daemon", "restart", status=1).err
    assert own_haul.pid == pid
