from server_fixtures import context, device, identity, start

__all__ = ["context", "device", "identity", "start"]
