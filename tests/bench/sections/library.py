"""libosslgpu's RSA calls, and pmkrsa, which is built on them."""

from rig import file_commands
from rig.programs import Record

from sections.session import AddOption, Session, medians, one_item, positive


def add_options(add: AddOption) -> None:
    add("--messages", type=positive, default=1 << 20, help="in one call, for batch")
    add("--pmkrsa-megabytes", type=float, default=100, help="the size of the file")


@one_item
def batch(session: Session) -> list[Record]:
    """One call of libosslgpu on a large array: messages a second. The first also connects"""
    options = session.options
    session.serve()
    arguments = "batch", options.messages, options.bits[0]
    return session.rig.records("evp_bench", *arguments, offload=options.offload)


@one_item
def pmkrsa(session: Session) -> list[Record]:
    """pmkrsa from file to file, with 16 keys of 2048 bits"""
    rig, options, bits, records = session.rig, session.options, 2048, []
    session.serve()
    with session.files(5) as (private, public, plain, sealed, opened):
        file_commands.write_random(plain, int(options.pmkrsa_megabytes * 1e6))
        keygen = ["keygen", "--bits", bits, "--out", private, "--pubout", public]
        file_commands.timed(rig, [rig.build / "pmkrsa", *keygen])
        for action, keys, source, out in [
            ("encrypt", public, plain, sealed),
            ("decrypt", private, sealed, opened),
        ]:
            runs = [
                file_commands.pmkrsa(rig, action, keys, bits, source, out, options.offload)
                for _ in range(options.repeats)
            ]
            records.append({"action": action} | medians(runs))
        file_commands.require_same(plain, opened)
    return records


SECTIONS = [batch, pmkrsa]
