"""An HTTP proxy for the engine's API that expands searches and annotates their responses."""

from expander.proxy.app import Proxy, create_app, create_blueprint
from expander.proxy.settings import Settings

__all__ = ["Proxy", "Settings", "create_app", "create_blueprint"]
