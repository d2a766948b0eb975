"""The shipped units, `enable` when things go wrong, and removing the packages."""

import pytest

HARDENED = """[Service]
ExecStart=/usr/bin/openssl s_server -accept 127.0.0.1:9443 -cert /etc/site.pem -www
DynamicUser=yes
PrivateUsers=yes
RestrictAddressFamilies=AF_INET
SystemCallFilter=@system-service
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
    system(r"ossl-gpu disable 'hardened\x2done:a'")


def test_a_configuration_that_the_server_refuses_is_undone_without_a_restart(system):
    system("rm -f /etc/nginx/sites-enabled/default; systemctl restart nginx")
    system.append("/etc/nginx/conf.d/mistake.conf", "no_such_directive on;\n")
    run = "systemctl show --property InvocationID nginx"
    original, first = system.files(), system(run)
    result = system.attempt("ossl-gpu enable nginx")
    assert (result.returncode, system.files(), system(run)) == (1, original, first)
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
