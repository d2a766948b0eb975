"""`enable` and `disable` on a made-up system's files. tests/system has them on a running one."""

import os
import random
import re

import pytest
from operations import attempt, edited, run, write_files
from programs import BUILD

UNITS = "lib/systemd/system"
NGINX_CONF = """user www-data;
include /etc/nginx/modules-enabled/*.conf;
http {
    include /etc/nginx/conf.d/*.conf;
}
"""
HAPROXY_CFG = """global
    chroot /var/lib/haproxy
    user haproxy
    group haproxy
    maxconn 500
frontend web
    bind :443 ssl crt site.pem
listen mail
    maxconn 100
backend pool
    maxconn 7
"""
FILES = {
    "etc/passwd": "www-data:x:33:33::/:\npostfix:x:100:104::/:\n",
    "etc/group": "www-data:x:33:\nmta:x:104:\n",
    "etc/ssl/openssl.cnf": "openssl_conf = init\n[init]\n",
    "etc/nginx/nginx.conf": NGINX_CONF,
    "etc/haproxy/haproxy.cfg": HAPROXY_CFG,
    "etc/postfix/main.cf": "queue_directory = /var/queue\n",
    "etc/stunnel/a.conf": "chroot = /var/lib/stunnel4/\nsetgid = stunnel4\n",
    "usr/lib/nginx/modules/ngx_ssl_gpu_module.so": "",
    f"{UNITS}/redis-server.service": "[Service]\nUser=redis\nNoExecPaths=/\n",
} | {
    f"{UNITS}/{name}.service": "[Service]\n"
    for name in [
        "nginx",
        "haproxy",
        "apache2",
        "postfix",
        "postfix@",
        "dovecot",
        "postgresql@",
        "stunnel@",
        "other",
    ]
}
SERVERS = [
    "nginx",
    "haproxy",
    "apache2",
    "postfix",
    "dovecot",
    "redis",
    "postgresql",
    "stunnel",
    "other",
]


class Tree:
    def __init__(self, root):
        self.root = root
        write_files(root, FILES)
        self.original = self.content()

    def content(self):
        return {
            str(path.relative_to(self.root)): path.is_file() and path.read_text()
            for path in self.root.rglob("*")
        }

    def attempt(self, command, *arguments):
        return attempt(BUILD / "ossl-gpu", command, "--root", self.root, *arguments)

    def __call__(self, command, *arguments):
        return run(BUILD / "ossl-gpu", command, "--root", self.root, *arguments)

    def refuses(self, *arguments, status=1):
        """Returns the complaint, having seen that nothing changed."""
        before = self.content()
        result = self.attempt("enable", *arguments)
        assert (result.returncode, self.content()) == (status, before), result.stderr
        return result.stderr + result.stdout

    def drop_in(self, unit):
        path = self.root / f"etc/systemd/system/{unit}.service.d/zz-ossl-gpu.conf"
        return path.read_text() if path.exists() else ""

    def groups(self):
        return set(re.findall(r"--group ([\w-]+)", self.drop_in("ossl-gpud")))


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "a root")


@pytest.mark.parametrize("unit", SERVERS)
def test_a_dry_run_shows_what_enable_adds_and_disable_removes(tree, unit):
    shown = tree("enable", "--dry-run", unit)
    assert tree.content() == tree.original
    tree("enable", unit)
    enabled = tree.content()
    assert tree.original.items() < enabled.items()
    for name in enabled.keys() - tree.original.keys():
        assert f" /{name}" in shown
        assert all(line in shown for line in (enabled[name] or "").splitlines()[1:])

    assert "already enabled" in tree("enable", unit)
    assert "remove " in tree("disable", unit, "--dry-run")
    assert tree.content() == enabled
    tree("disable", unit)
    assert "not enabled" in tree("disable", unit)
    assert tree.content() == tree.original


def test_any_order_admits_the_enabled_servers_and_ends_with_nothing_left(tree):
    needs = {"nginx": "www-data", "apache2": "www-data", "haproxy": "haproxy", "postfix": "mta"}
    needs |= {"stunnel": "stunnel4", "redis": None}
    chance, enabled = random.Random(16), set()
    for unit in chance.choices(sorted(needs), k=60):
        tree("disable" if unit in enabled else "enable", unit)
        enabled ^= {unit}
        assert tree.groups() == {needs[each] for each in enabled} - {None}
    for unit in enabled:
        tree("disable", unit)
    assert tree.content() == tree.original


@pytest.mark.parametrize(
    ("given", "unit", "line"),
    [
        ("haproxy", "haproxy", "BindReadOnlyPaths=-/run/ossl-gpu:/var/lib/haproxy/run/ossl-gpu"),
        ("postfix", "postfix@-", "BindReadOnlyPaths=-/run/ossl-gpu:/var/queue/run/ossl-gpu"),
        ("stunnel@a", "stunnel@a", ":/var/lib/stunnel4/run/ossl-gpu"),
        ("dovecot.service", "dovecot", ":/run/dovecot/login/run/ossl-gpu"),
        ("redis", "redis-server", "ExecPaths=-"),
    ],
)
def test_a_server_gets_its_own_lines(tree, given, unit, line):
    tree("enable", given)
    assert line in tree.drop_in(unit)


@pytest.mark.parametrize(
    "name",
    ["", "../other", "a b", "$(id)", "a;b", "*", "a\nb", "%n", "-", "other.socket", "x" * 300],
)
def test_a_name_stays_text(tree, name):
    assert "not a service's name" in tree.refuses("--", name, status=2)


def test_a_missing_or_masked_unit_is_refused_and_an_alias_is_followed(tree):
    assert "no such unit" in tree.refuses("absent")
    (tree.root / "etc/systemd/system").mkdir(parents=True)
    (tree.root / "etc/systemd/system/nginx.service").symlink_to(os.devnull)
    assert "masked" in tree.refuses("nginx")
    (tree.root / "etc/systemd/system/proxy.service").symlink_to(f"/{UNITS}/haproxy.service")
    tree("enable", "proxy")
    assert tree.drop_in("haproxy")


def test_an_operators_file_is_neither_replaced_nor_removed(tree):
    theirs = {"etc/nginx/conf.d/ossl-gpu.conf": "gzip on;\n"}
    tree("enable", "nginx")
    write_files(tree.root, theirs)
    assert "in the way" in tree.refuses("nginx")
    tree("disable", "nginx")
    assert theirs.items() <= tree.content().items()


def test_a_link_does_not_lead_out_of_the_root(tree, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (tree.root / outside.relative_to("/")).mkdir(parents=True)
    (tree.root / "etc/ossl-gpu").symlink_to(outside)
    (tree.root / "etc/nginx/conf.d").symlink_to("../" * 20 + str(outside))
    tree("enable", "nginx")
    assert list(outside.iterdir()) == []
    assert len(list((tree.root / outside.relative_to("/")).iterdir())) == 3


def test_a_failure_halfway_is_undone(tree):
    write_files(tree.root, {"etc/systemd/system/ossl-gpud.service.d": "a file, not a folder"})
    assert "have been undone" in tree.refuses("nginx")


def test_the_units_own_configuration_is_included_and_its_settings_win(tree):
    own = "openssl_conf = rare\n[rare]\n[gpu_provider]\noffload = always\n"
    override = '[Service]\nEnvironment=A=1 "OPENSSL_CONF=/etc/my own.cnf"\n'
    write_files(
        tree.root,
        {"etc/my own.cnf": own, "etc/systemd/system/other.service.d/override.conf": override},
    )
    tree("enable", "other")
    text = (tree.root / "etc/ossl-gpu/other.service.cnf").read_text()
    assert "\n.include /etc/my own.cnf\n" in text
    assert "\n[rare]\nproviders.gpu" in text
    assert "offload" not in text


def test_lines_that_nginx_has_already_are_not_repeated(tree):
    by_hand = "load_module modules/ngx_ssl_gpu_module.so;\nhttp {\n    ssl_gpu_async on;"
    tree("enable", "nginx")
    write_files(tree.root, {"etc/nginx/nginx.conf": edited(NGINX_CONF, ("http {", by_hand))})
    tree("enable", "nginx")
    nginx = [text for name, text in tree.content().items() if text and "etc/nginx" in name]
    assert ["".join(nginx).count(word) for word in ("load_module", "ssl_gpu_async")] == [1, 1]


def test_nginx_without_debians_folders_is_told_its_lines(tree):
    write_files(tree.root, {"etc/nginx/nginx.conf": "user web staff;\nhttp {\n}\n"})
    assert 'load_module "/usr/lib/nginx/modules/ngx_ssl' in tree("enable", "nginx")
    assert tree.groups() == {"staff"}


def test_haproxy_is_told_lines_that_keep_it_within_its_descriptors(tree):
    lines = "global\n ssl-mode-async\n maxconn 1200\n frontend web\n maxconn 500\n"
    assert lines in re.sub(" +", " ", tree("enable", "haproxy", "--dry-run"))
    unsafe = edited(HAPROXY_CFG, ("global", "global\n ssl-mode-async"))
    write_files(tree.root, {"etc/haproxy/haproxy.cfg": unsafe})
    assert "maxconn 1200" in tree.refuses("haproxy")
    safe = edited(unsafe, ("500", "1200"), ("frontend web", "frontend web\n maxconn 500"))
    write_files(tree.root, {"etc/haproxy/haproxy.cfg": safe})
    assert "maxconn" not in tree("enable", "haproxy")


def test_sshd_is_not_asked_to_offload_from_its_sandbox(tree):
    write_files(tree.root, {f"{UNITS}/ssh.service": "[Service]\n"})
    for unit, asks in ("other", True), ("ssh", False):
        tree("enable", unit)
        assert ("offload" in (tree.root / f"etc/ossl-gpu/{unit}.service.cnf").read_text()) == asks


@pytest.mark.parametrize("link", ["run", "run/ossl-gpu"])
@pytest.mark.parametrize("target", ["/etc/elsewhere", "/x\nExecStartPre=/bin/false\n#"])
def test_a_link_inside_a_chroot_is_refused(tree, link, target):
    path = tree.root / "var/lib/stunnel4" / link
    path.parent.mkdir(parents=True)
    path.symlink_to(target)
    assert "stunnel@a.service: " in tree.refuses("stunnel@a")


def test_a_link_to_a_chroot_is_followed_and_a_later_one_inside_it_is_not(tree):
    for folder in "var/lib", "jail", "srv/ossl-gpu":
        (tree.root / folder).mkdir(parents=True)
    (tree.root / "var/lib/stunnel4").symlink_to("/jail")
    tree("enable", "stunnel@a")
    assert ":/jail/run/ossl-gpu\n" in tree.drop_in("stunnel@a")
    (tree.root / "jail/run").rename(tree.root / "jail/old")
    (tree.root / "jail/run").symlink_to("/srv")
    tree("disable", "stunnel@a")
    assert (tree.root / "srv/ossl-gpu").is_dir()


@pytest.mark.parametrize("control", "\n\r\x1b")
@pytest.mark.parametrize(
    ("unit", "link"), [("stunnel@a", "var/lib/stunnel4"), ("other", "etc/systemd")]
)
def test_a_path_with_a_control_character_is_refused(tree, unit, link, control):
    (tree.root / link).parent.mkdir(parents=True, exist_ok=True)
    (tree.root / link).symlink_to(f"/a{control}b")
    assert "control character" in tree.refuses(unit)


@pytest.mark.parametrize(
    ("text", "words"),
    [("openssl_conf = a\\rb\n", "control character"), (".include {}/pipe\n", "does not end")],
)
def test_a_hostile_configuration_is_refused(tree, text, words):
    os.mkfifo(tree.root / "pipe")
    own = {"etc/own.cnf": text.format(tree.root)}
    unit = "[Service]\nEnvironmentFile=/pipe\nEnvironment=OPENSSL_CONF=/etc/own.cnf\n"
    write_files(tree.root, own | {f"{UNITS}/other.service": unit})
    assert words in tree.refuses("other")


@pytest.mark.parametrize("key", ["SystemCallFilter", "RestrictAddressFamilies"])
@pytest.mark.parametrize(
    ("lines", "is_opened"),
    [("{0}=~a", True), ("{0}=a\n{0}=~b", True), ("{0}=a\n{0}=", False), (" ; {0}=a", False)],
)
def test_a_filter_is_opened_but_none_is_started(tree, key, lines, is_opened):
    drop_in = {"etc/systemd/system/redis-.service.d/a.conf": f"[Service]\n{lines.format(key)}\n"}
    write_files(tree.root, drop_in)
    tree("enable", "redis")
    assert bool(re.search(f"^{key}=[^~]", tree.drop_in("redis-server"), re.M)) == is_opened


def test_a_filter_that_comes_after_our_lines_is_refused(tree):
    later = "[Service]\nSystemCallFilter=~memfd_create\n"
    write_files(tree.root, {"etc/systemd/system/other.service.d/zzz.conf": later})
    assert "SystemCallFilter" in tree.refuses("other")


def test_a_damaged_record_admits_no_group_and_removes_nothing_of_others(tree):
    (tree.root / "srv").mkdir()
    tree("enable", "nginx")
    before = tree.content()
    tree("enable", "other")
    with (tree.root / "etc/ossl-gpu/other.service.record").open("a") as record:
        record.write('group a" X="b\nfolder /srv\nfolder /etc/../srv\nfolder srv\n')
        record.writelines(f"file /{name}\n" for name in before)
    write_files(tree.root, {"etc/ossl-gpu/stray.service.record": "group unmarked\n"})
    tree("enable", "haproxy")
    assert tree.drop_in("ossl-gpud").endswith('=--group haproxy --group www-data"\n')
    (tree.root / "etc/ossl-gpu/stray.service.record").unlink()
    tree("disable", "haproxy")
    tree("disable", "other")
    assert tree.content() == before
    assert tree.attempt("disable", "ossl-gpud").returncode == 1


def test_files_that_two_units_list_go_with_the_last(tree):
    write_files(tree.root, {f"{UNITS}/nginx@.service": "[Service]\n"})
    tree("enable", "nginx@a")
    before = tree.content()
    tree("enable", "nginx")
    tree("disable", "nginx")
    assert tree.content() == before
