"""The shipped units, `enable` when things go wrong, and removing the packages."""

import base64
import re

import pytest
from operations import run

HARDENED = """[Service]
ExecStart=/usr/bin/openssl s_server -accept 127.0.0.1:9443 -cert /etc/site.pem -www
DynamicUser=yes
PrivateUsers=yes
RestrictAddressFamilies=AF_INET
SystemCallFilter=@system-service
SystemCallFilter=~memfd_create @timer
EnvironmentFile=/etc/default/hardened
"""
POLICY = """openssl_conf = unusual
[unusual]
ssl_conf = tls
[tls]
system_default = policy
[policy]
MaxProtocol = TLSv1.2
[gpu_provider]
offload = always
"""
SERVE = HARDENED.splitlines()[1]
MARK = """__attribute__((constructor)) void mark(void)
{
    char path[64];
    sprintf(path, "/srv/own/loaded-%d", geteuid());
    creat(path, 0600);
}"""
MARKING = "[gpu_providers]\nmark = mark\n[mark]\nactivate = 1\nmodule = /srv/own/mark.so\n"
OWN_NGINX = """pid /srv/own/pid; error_log stderr; events {}
http { access_log off; server { listen 127.0.0.1:81; } }
"""
VISIT = "openssl s_client -connect 127.0.0.1:9443 -CAfile /etc/site.crt -verify_return_error"


def add_unit(system, name, text):
    system.append(f"/etc/systemd/system/{name}.service", text)
    system(f"systemctl daemon-reload; systemctl start '{name}'")


def wait_for_device(system):
    system("until ossl-gpu status --ready; do sleep 0.2; done")


def test_the_socket_starts_the_service_in_its_sandbox_and_systemd_restarts_it(system):
    system("systemctl stop ossl-gpud.service; systemctl start ossl-gpud.socket")
    wait_for_device(system)
    main = "$(systemctl show --value --property MainPID ossl-gpud)"
    first, status = system(f"echo {main}"), system(f"cat /proc/{main}/status")
    assert system(f"stat -c %U /proc/{main}") == "ossl-gpu\n"
    assert "NoNewPrivs:\t1" in status
    assert "CapBnd:\t0000000000000000" in status
    assert system("stat -c %U /run/ossl-gpu /run/ossl-gpu/socket") == "root\nroot\n"
    assert system.attempt("runuser -u nobody ossl-gpu status").returncode == 1

    system(f"kill -KILL {main}")
    wait_for_device(system)
    assert system(f"echo {main}") != first
    assert "signed on the device" in system("ossl-gpu check /usr/share/ossl-gpu/openssl.cnf")


def test_any_other_unit_offloads_from_its_sandbox_and_keeps_its_own_policy(system):
    system.append("/etc/policy.cnf", POLICY)
    system.append("/etc/default/hardened", "OPENSSL_CONF=/etc/policy.cnf\n")
    add_unit(system, r"hardened\x2done:a", HARDENED)
    assert "signed on the device" in system(r"ossl-gpu enable 'hardened\x2done:a'")
    before = system.status()["rsa_private_ops"]
    assert "TLSv1.2, Cipher" in system(VISIT)
    assert system.status()["rsa_private_ops"] == before + 1
    system(r"ossl-gpu disable 'hardened\x2done:a'; systemctl stop 'hardened\x2done:a'")


@pytest.mark.parametrize("denied", ["memfd_create", "@ipc @timer @resources sendmsg getrusage"])
def test_a_unit_that_denies_the_providers_calls_survives_its_first_load(system, denied):
    system("rm -f /etc/systemd/system/filtered.service")
    add_unit(system, "filtered", f"[Service]\n{SERVE}\nSystemCallFilter=~{denied}\n")
    system("ossl-gpu enable filtered")
    before = system.status()["rsa_private_ops"]
    system(VISIT)
    assert system.status()["rsa_private_ops"] == before + 1
    system("systemctl stop filtered; ossl-gpu disable filtered")


@pytest.mark.parametrize("start", [SERVE, "Type=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true"])
def test_what_a_units_user_may_own_is_not_run_as_root(system, tmp_path, start):
    """The module leaves a file behind for each user that loads it."""
    (tmp_path / "mark.c").write_text(MARK)
    run("cc", "-w", "-shared", "-fPIC", "mark.c", "-o", "mark.so", cwd=tmp_path)
    module = base64.b64encode((tmp_path / "mark.so").read_bytes()).decode()
    system("rm -rf /etc/systemd/system/nginx@own.service /srv/own; install -d -m 777 /srv/own")
    system("base64 -d >/srv/own/mark.so", module)
    system.append("/srv/own/own.cnf", POLICY + MARKING)
    system.append("/srv/own/nginx.conf", OWN_NGINX)
    command = "ExecStart=/bin/sh -ec '%s' -c /srv/own/nginx.conf"
    start = re.sub("ExecStart=(.*)", lambda found: command % f"exec {found[1]}", start)
    lines = "User=www-data\nAmbientCapabilities=CAP_NET_BIND_SERVICE\n"
    lines += "Environment=OPENSSL_CONF=/srv/own/own.cnf\n"
    add_unit(system, "nginx@own", f"[Service]\n{start}\n{lines}")
    assert "signed on the device" in system("ossl-gpu enable nginx@own")
    system("systemctl stop nginx@own; ossl-gpu disable nginx@own")
    assert system("stat -c %U /srv/own/loaded-* /srv/own/pid") == 2 * "www-data\n"


@pytest.fixture
def wrap(system):
    """Puts lines of Perl before each systemctl that ossl-gpu runs, and returns its command."""

    def with_lines(lines):
        script = f'#!/usr/bin/perl\n{lines};\nexec "/usr/bin/systemctl", @ARGV;\n'
        system("mkdir -p /opt/w; cat >/opt/w/systemctl; chmod +x /opt/w/systemctl", script)
        return "PATH=/opt/w:$PATH ossl-gpu"

    system("systemctl restart redis-server")
    yield with_lines
    system("ossl-gpu disable redis")


def redis_has_provider(system):
    return "gpu.so" in system("cat /proc/$(systemctl show -P MainPID redis-server)/maps")


def test_a_restart_has_no_time_limit_of_ours(system, wrap):
    system(f"{wrap('exit 1 if $ARGV[0] =~ /restart/ and alarm 0')} enable redis")


@pytest.mark.parametrize("name", ["INT", "TERM"])
def test_a_signal_waits_until_the_changes_are_in_effect(system, wrap, name):
    command = wrap(f'kill "{name}", getppid if $ARGV[0] eq "daemon-reload"')
    assert system.attempt(f"{command} enable redis").returncode != 0
    assert redis_has_provider(system)


@pytest.mark.parametrize("step", ["daemon-reload", "restart"])
def test_a_run_that_was_killed_is_completed_by_the_next(system, wrap, step):
    command = wrap(f'kill("KILL", getppid), exit if $ARGV[0] eq "{step}"')
    for verb, wanted in ("enable", True), ("disable", False):
        system.attempt(f"{command} {verb} redis")
        assert redis_has_provider(system) != wanted
        assert "restart redis-server" in system(f"ossl-gpu {verb} redis")
        assert redis_has_provider(system) == wanted


def test_a_configuration_that_the_server_refuses_is_undone_without_a_restart(system):
    system("rm -f /etc/nginx/sites-enabled/default; systemctl restart nginx")
    system.append("/etc/nginx/conf.d/mistake.conf", "no_such_directive on;\n")
    show = "systemctl show --property InvocationID nginx"
    original, first = system.files(), system(show)
    result = system.attempt("ossl-gpu enable nginx")
    assert (result.returncode, system.files(), system(show)) == (1, original, first)
    assert "no_such_directive" in result.stderr
    assert "undone" in result.stderr
    system("rm /etc/nginx/conf.d/mistake.conf")


@pytest.mark.parametrize("when", ["ExecStartPre", "ExecStart"])
def test_a_unit_that_fails_with_the_changes_runs_again_without_them(system, when):
    fussy = "/bin/sh -c 'test -z \"$$OPENSSL_CONF\"%s'"
    lines = {
        "ExecStartPre": f"ExecStartPre={fussy % ''}\nExecStart=/bin/sleep infinity",
        "ExecStart": f"ExecStart={fussy % ' && exec sleep infinity'}\nRestart=always",
    }
    add_unit(system, when, f"[Service]\n{lines[when]}\n")
    original = system.files()
    result = system.attempt(f"ossl-gpu enable {when}")
    assert (result.returncode, system.files()) == (1, original)
    assert "have been undone" in result.stderr
    system(f"systemctl is-active {when}")


def test_a_stopped_unit_stays_stopped_and_a_program_without_openssl_fails_the_check(system):
    system.append("/etc/systemd/system/idle.service", "[Service]\nExecStart=/bin/sleep infinity\n")
    assert "is not running" in system("ossl-gpu enable idle")
    assert system.attempt("systemctl is-active idle").stdout == "inactive\n"
    result = system.attempt("systemctl start idle; ossl-gpu enable idle")
    assert result.returncode == 1
    assert "does not offload" in result.stderr
    system("ossl-gpu disable idle")


def test_a_second_run_restarts_a_unit_that_has_lost_its_mount(system):
    system("ossl-gpu enable postfix")
    system("cp /etc/ssl/openssl.cnf /etc/ssl/new; mv /etc/ssl/new /etc/ssl/openssl.cnf")
    assert "restart postfix@-.service" in system("ossl-gpu enable postfix")
    assert "restart" not in system("ossl-gpu enable postfix")
    system("ossl-gpu disable postfix")


@pytest.mark.parametrize("package", ["libnginx-mod-ssl-gpu", "ossl-gpu-provider"])
def test_nginx_still_starts_after_a_package_is_removed(system, package):
    system("rm -f /etc/nginx/sites-enabled/default; systemctl restart nginx")
    original = system.files()
    system("ossl-gpu enable nginx")
    system("grep -q ngx_ssl_gpu_module /proc/$(cat /run/nginx.pid)/maps")
    system(f"apt-get --yes remove {package}; systemctl restart nginx")
    system("apt-get --yes install /packages/*.deb; ossl-gpu disable nginx")
    assert system.files() == original
