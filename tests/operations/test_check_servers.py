"""ossl-gpu check on the files of nginx and HAProxy, read with the real servers."""

import grp
import os
import subprocess
from contextlib import contextmanager

import pytest
from operations import GOOD_CNF, WORKER_GROUP, as_root, attempt, edited, free_port, installed, run
from programs import BUILD, clean_environment, running_service, wait_for

GROUP = grp.getgrgid(WORKER_GROUP).gr_name
USER = f"user nobody {GROUP};"
NGINX_MODULE = BUILD / "ngx_ssl_gpu_module.so"
NGINX = f"""env OPENSSL_CONF;
env OSSL_GPU_SOCKET; env OSSL_GPU_SYSTEM_CONF;
{USER}
pid nginx.pid;
error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    ssl_certificate FOLDER/rsa.pem;
    ssl_certificate_key FOLDER/rsa.pem;
    server {{
        listen 127.0.0.1:PORT ssl;
    }}
}}
"""
HAPROXY = f"""global
    user nobody
    group {GROUP}
    chroot EMPTY
    ssl-mode-async
    maxconn 300
defaults
    timeout connect 5s
    timeout client 5s
    timeout server 5s
frontend tls
    maxconn 200
    bind 127.0.0.1:PORT ssl crt FOLDER/rsa.pem
"""


@pytest.fixture
def write(tmp_path, certificates):
    def write_file(name, text):
        empty = tmp_path / "empty"
        empty.mkdir(exist_ok=True)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        for mark, value in [("FOLDER", certificates), ("EMPTY", empty), ("PORT", free_port())]:
            text = text.replace(mark, str(value))
        (tmp_path / name).write_bytes(text.encode())
        return name

    return write_file


@pytest.fixture
def nginx(check, write, tmp_path):
    options = ["--program", installed("nginx"), "--prefix", tmp_path, "--nginx"]
    return lambda text, name="nginx.conf", **how: check(*options, write(name, text), **how)


@pytest.fixture
def haproxy(check, write):
    options = ["--program", installed("haproxy")]
    return lambda text, **how: check(*options, write("haproxy.cfg", text), **how)


@pytest.mark.parametrize("option", ["--nginx", "--haproxy"])
def test_a_server_that_is_not_installed_is_named(check, option):
    check(option, "file", "--program", "/no/server").expect_only("FAIL", "not installed", "install")
    check(option, "file", "--program", "true").expect_only("FAIL", "gives no version")


def test_good_files_pass(nginx, haproxy, service):
    with service.doing(private=2):
        nginx(NGINX).expect_offload()
        haproxy(HAPROXY).expect_offload()


def test_nginx_files_are_read_as_people_write_them(nginx, write, tmp_path):
    write("main.d/a.conf", "# configuration file /pasted.conf:\r\n'env'\r\n  \"OPENSSL_CONF\";")
    write("map", "user daemon; worker_processes 1; '}' '#;{'; ~^a\\;b$ ${host}x;")
    text = edited(
        NGINX,
        ("env OPENSSL_CONF;", "include main.d/*.conf; # user daemon; {"),
        ("access_log off;", "access_log off; map $uri $x {include map;}"),
    )
    nginx(text.replace("\n", "\r\n"), name="it's $(touch made); a.conf").expect_offload()
    assert not (tmp_path / "made").exists()


NGINX_MISTAKES = {
    "no-env": ([("env OPENSSL_CONF;", "#env OPENSSL_CONF;")], "FAIL", "USR2", "env OPENSSL_CONF;"),
    "ecdsa": ([("rsa.pem", "ec.pem")] * 2, "FAIL", "nothing to offload", "ECDSA"),
    "syntax": ([("events {}", "evnts {}")], "FAIL", 'unknown directive "evnts"', "correct"),
}


@pytest.mark.parametrize("name", NGINX_MISTAKES)
def test_each_nginx_mistake_is_named_with_its_fix(nginx, name):
    changes, *expected = NGINX_MISTAKES[name]
    nginx(edited(NGINX, *changes)).expect_only(*expected)


@pytest.mark.skipif(not NGINX_MODULE.exists(), reason="the nginx module is not built")
def test_the_nginx_module_needs_switching_on(nginx):
    loaded = f'load_module "{NGINX_MODULE}";' + NGINX
    nginx(loaded).expect_only("warn", "is loaded, but", "ssl_gpu_async on")
    switched_on = edited(loaded, ("access_log", "ssl_gpu_async on; access_log"))
    nginx(switched_on).expect_offload()


def test_a_running_nginx_is_judged_by_its_own_environment_and_workers(
    nginx, write, service, tmp_path
):
    """nginx writes its title over the environment that /proc shows."""
    cnf, pid_file = tmp_path / "openssl.cnf", tmp_path / "nginx.pid"
    cnf.write_text(GOOD_CNF)

    @contextmanager
    def running(text, **variables):
        command = [installed("nginx"), "-p", tmp_path, "-c", tmp_path / write("running.conf", text)]
        environment = clean_environment(OSSL_GPU_SOCKET=service.socket, **variables)
        with subprocess.Popen([*command, "-g", "daemon off;"], env=environment) as server:
            try:
                titles = ["pgrep", "-P", str(server.pid), "-f", "worker process"]
                wait_for(lambda: pid_file.exists() and attempt(*titles).stdout, "a worker")
                yield server.pid, run(*titles).strip()
            finally:
                server.terminate()

    with running(NGINX):
        nginx(NGINX).expect_only("FAIL", "has not loaded gpu.so", "ossl-gpu ")
    with running(NGINX, OPENSSL_CONF=cnf):
        nginx(NGINX, OPENSSL_CONF=None, OSSL_GPU_SOCKET=None).expect_offload()
    keeping = f"env OSSL_GPU_OFFLOAD;{NGINX}"
    with running(keeping, OPENSSL_CONF=cnf, OSSL_GPU_OFFLOAD="never") as (_, worker):
        nginx(keeping).expect_only("FAIL", '"never"')
        assert '"never"' in attempt(BUILD / "ossl-gpu", "check", "--pid", worker).stdout
    if os.geteuid() == 0:
        with running(edited(NGINX, (USER, "user daemon;")), OPENSSL_CONF=cnf):
            nginx(NGINX).expect_only("FAIL", "as user daemon", "--group")


def test_haproxy_files_are_read_as_people_write_them(check, write):
    text = edited(
        HAPROXY,
        ("    maxconn 300", "\tmaxconn 1\n\t'maxconn' \"300\" # maxconn 1"),
        ("    maxconn 200\n", ""),
        ("defaults\n", "defaults small\nmaxconn 200\ndefaults tls from small\n"),
        ("frontend tls", "defaults\nmaxconn 9000\nfrontend tls from tls"),
    )
    first, second = text.replace("\n", "\r\n").split("defaults small")
    write("parts/1.cfg", first)
    write("parts/2.cfg", f"defaults small{second}")
    write("parts/3.cfg.old", "global\nmaxconn 1\n")
    check("--program", installed("haproxy"), "--haproxy", "parts").expect_offload()


HAPROXY_MISTAKES = {
    "blocking": (("ssl-mode-async", "# ssl-mode-async"), "warn", "waits", "ssl-mode-async"),
    "no-room": (("maxconn 300", "maxconn 299"), "FAIL", "maxconn 299", '"maxconn 300"'),
    "no-limit": (("maxconn 200", ""), "FAIL", "frontend tls has no maxconn", "1.5 times"),
    "no-global-limit": (("maxconn 300", ""), "warn", "left to", '"maxconn 300"'),
    "tls-behind": (
        ("frontend", "backend b\nserver s 127.0.0.1:1 ssl verify none\nfrontend"),
        *("FAIL", "too little room", '"maxconn 400"'),
    ),
    "query": (("user", "ssl-propquery ?provider=default\nuser"), "FAIL", "another", "ssl-prop"),
    "variable": (("maxconn 300", 'maxconn "${ROOM-1}"'), "warn", "from judging", "1.5 times"),
    "ecdsa": (("rsa.pem", "ec.pem"), "FAIL", "nothing to offload", "ECDSA"),
    "syntax": (("ssl-mode-async", "ssl-async"), "FAIL", "unknown keyword 'ssl-async'", "correct"),
}


@pytest.mark.parametrize("name", HAPROXY_MISTAKES)
def test_each_haproxy_mistake_is_named_with_its_fix(haproxy, name):
    change, *expected = HAPROXY_MISTAKES[name]
    haproxy(edited(HAPROXY, change)).expect_only(*expected)


def test_haproxy_needs_a_descriptor_for_each_job(haproxy):
    haproxy(HAPROXY, OSSL_GPU_WAIT_FD="shared").expect_only("FAIL", "wait_fd", "remove")


def test_haproxy_may_load_the_provider_itself(haproxy):
    lines = f'global\nssl-provider-path "{BUILD}"\nssl-provider gpu\n'
    haproxy(lines + HAPROXY, OPENSSL_CONF=os.devnull).expect_offload()
    haproxy(HAPROXY, OPENSSL_CONF=os.devnull).expect_only("FAIL", "not mentioned")


@as_root
def test_workers_that_the_service_refuses_are_found(nginx, haproxy):
    nginx(edited(NGINX, (USER, "user daemon;"))).expect_only("FAIL", "user daemon", "usermod")
    refused = edited(HAPROXY, (f"group {GROUP}", "group daemon"))
    haproxy(refused).expect_only("FAIL", "no_service", "--group daemon")


@as_root
def test_a_socket_outside_the_chroot_is_found(haproxy, tmp_path_factory):
    socket = tmp_path_factory.mktemp("s") / "socket"
    with running_service("--group", GROUP, socket=str(socket)):
        haproxy(HAPROXY, OSSL_GPU_SOCKET=socket).expect_only(
            "FAIL", "in the chroot", f"BindReadOnlyPaths={socket.parent}:"
        )
