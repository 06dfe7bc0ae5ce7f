"""Organizations for tests."""

import secrets

from tests.support.access import bearer
from tests.support.files import sha256
from tests.support.haul import Haul


class Inside(Haul):
    """The same daemon, with every request and command in one organization: as the owner, or with a credential."""

    def __init__(self, haul, slug, secret=None):
        vars(self).update(vars(haul))
        self.slug = slug
        self.env = {**haul.env, "HAUL_ORG": slug, **({"HAUL_API_KEY": secret} if secret else {})}
        self._headers = {"Haul-Organization": slug, **(bearer(secret) if secret else {})}

    def request(self, method, route, /, body=None, data=None, headers=None, **query):
        return super().request(method, route, body, data, {**self._headers, **(headers or {})}, **query)

    def store(self, name, data):
        """The reply to the last step of an upload."""
        upload = self.request("POST", "/api/artifacts/uploads", {"name": name, **describe(data)})
        if upload.status != 200:
            return upload
        route = f"/api/artifacts/uploads/{upload.json['id']}"
        self.request("PUT", f"{route}/content", data=data)
        return self.request("POST", f"{route}/complete")


def describe(data):
    return {"size": len(data), "sha256": sha256(data)}


def new_organization(haul, **options):
    return Inside(haul, haul.post("/api/admin/organizations", slug=f"org-{secrets.token_hex(4)}", **options)["slug"])
