"""Each server as its package runs it, with TLS turned on, and then the one command."""

import re
from dataclasses import dataclass

import pytest

HANDSHAKES = 5


@dataclass(frozen=True)
class Server:
    unit: str
    user: str
    port: int
    set_up: str
    starttls: str = ""


SERVERS = [
    Server(
        "nginx",
        "www-data",
        8443,
        """echo 'server { listen 127.0.0.1:8443 ssl; ssl_certificate /etc/site.crt;
            ssl_certificate_key /etc/site.key; }' >/etc/nginx/sites-enabled/tls
        rm -f /etc/nginx/sites-enabled/default; systemctl restart nginx""",
    ),
    Server(
        "haproxy",
        "haproxy",
        8444,
        r"""sed -i 's/^global$/&\n ssl-mode-async\n maxconn 400/' /etc/haproxy/haproxy.cfg
        printf 'frontend tls\n maxconn 200\n bind 127.0.0.1:8444 ssl crt /etc/site.pem\n' \
            >>/etc/haproxy/haproxy.cfg; systemctl restart haproxy""",
    ),
    Server(
        "apache2",
        "www-data",
        443,
        """a2enmod ssl; a2ensite default-ssl; echo 'Listen 127.0.0.1:443' >/etc/apache2/ports.conf
        sed -i 's,/etc/ssl/.*snakeoil.*,/etc/site.pem,' /etc/apache2/sites-available/*-ssl.conf
        systemctl restart apache2""",
    ),
    Server(
        "postfix",
        "postfix",
        25,
        """postconf smtpd_tls_cert_file=/etc/site.crt smtpd_tls_key_file=/etc/site.key
        systemctl restart postfix@-""",
        "smtp",
    ),
    Server(
        "dovecot",
        "dovenull",
        993,
        r"""printf 'ssl_cert = </etc/site.crt\nssl_key = </etc/site.key\n' >/etc/dovecot/local.conf
        systemctl restart dovecot""",
    ),
    Server(
        "redis",
        "redis",
        6380,
        r"""printf '%s\n' 'tls-port 6380' 'tls-auth-clients no' 'tls-cert-file /etc/site.crt' \
            'tls-key-file /etc/site.key' >>/etc/redis/redis.conf; systemctl restart redis-server""",
    ),
    Server(
        "postgresql",
        "postgres",
        5432,
        """install -o postgres -m 600 /etc/site.pem /etc/postgresql/site.pem
        pg_conftool set ssl_cert_file /etc/postgresql/site.pem
        pg_conftool set ssl_key_file /etc/postgresql/site.pem
        systemctl restart 'postgresql@*'""",
        "postgres",
    ),
    Server(
        "stunnel",
        "stunnel4",
        8445,
        r"""printf '%s\n' 'foreground = yes' 'chroot = /var/lib/stunnel4' 'setuid = stunnel4' \
            'setgid = stunnel4' '[tls]' 'accept = 127.0.0.1:8445' 'connect = 127.0.0.1:6379' \
            'cert = /etc/site.pem' >/etc/stunnel/tls.conf; systemctl start stunnel@tls""",
    ),
]


def client(server):
    starttls = f"-starttls {server.starttls}" * bool(server.starttls)
    command = f"openssl s_client -connect 127.0.0.1:{server.port} {starttls}"
    return f"{command} -CAfile /etc/site.crt -verify_return_error"


def signed_on_device(system, server):
    """How many of some verified handshakes."""
    before = system.status()["rsa_private_ops"]
    for _ in range(HANDSHAKES):
        assert "Verification: OK" in system.attempt(client(server)).stdout
    return system.status()["rsa_private_ops"] - before


def test_the_check_names_the_unit_to_enable(system):
    system("systemctl restart redis-server")
    report = system.attempt("ossl-gpu check --pid $(systemctl show -P MainPID redis-server)")
    assert 'run "ossl-gpu enable redis-server.service"' in report.stdout, report.stdout


@pytest.mark.parametrize("server", SERVERS, ids=lambda server: server.unit)
def test_one_command_turns_offload_on_and_another_off(system, server):
    system(server.set_up)
    original = system.files()

    report = system(f"ossl-gpu enable {server.unit}")
    assert f"signed on the device and verified, as user {server.user}" in report, report
    assert signed_on_device(system, server) == HANDSHAKES

    again = system(f"ossl-gpu enable {server.unit}")
    assert "already enabled" in again
    assert not re.search("^(write|restart)", again, re.M)

    system(f"ossl-gpu disable {server.unit}")
    assert signed_on_device(system, server) == 0
    assert system.files() == original
