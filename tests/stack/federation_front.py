"""What mod_auth_openidc does before Keystone: it checks the caller at the identity provider.

FRONT_PROVIDER is the provider's URL, and FRONT_CLIENT our `id:secret` there.
"""

import os
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import requests
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from werkzeug import Request, Response
from werkzeug.utils import redirect

PROVIDER = os.environ["FRONT_PROVIDER"]
CLIENT_ID, _, CLIENT_SECRET = os.environ["FRONT_CLIENT"].partition(":")


def ask(method: str, path: str, **options: Any) -> Any:
    """The provider's answer, or None if it refuses."""
    with requests.Session() as session:
        session.trust_env = False
        reply = session.request(method, f"{PROVIDER}/{path}", timeout=60, **options)
    return reply.json() if reply.ok else None


def claims_of(bearer: str) -> dict[str, Any] | None:
    """Who holds this access token or ID token."""
    if "." not in bearer:
        claims: dict[str, Any] | None = ask(
            "GET", "userinfo", headers={"Authorization": f"Bearer {bearer}"}
        )
        return claims
    try:
        return jwt.decode(bearer, KeySet.import_key_set(ask("GET", "jwks"))).claims
    except (JoseError, ValueError):
        return None


def redeem(request: Request) -> str:
    form = {
        "grant_type": "authorization_code",
        "code": request.args["code"],
        "redirect_uri": request.base_url,
    }
    tokens = ask("POST", "token", data=form, auth=(CLIENT_ID, CLIENT_SECRET))
    return str(tokens["access_token"]) if tokens else ""


def login_page(request: Request) -> str:
    query = {
        "client_id": CLIENT_ID,
        "response_type": "code",
        "scope": "openid profile",
        "redirect_uri": request.base_url,
        "state": request.query_string.decode(),
    }
    return f"{PROVIDER}/authorize?{urlencode(query)}"


def wrap(keystone: WSGIApplication) -> WSGIApplication:
    def front(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ, populate_request=False)
        if "/OS-FEDERATION/" not in request.path or not request.path.endswith(("/auth", "/websso")):
            return keystone(environ, start_response)

        if request.path.endswith("/auth"):
            bearer = environ.pop("HTTP_AUTHORIZATION", "").removeprefix("Bearer ")
        elif "code" in request.args:
            bearer = redeem(request)
            environ["QUERY_STRING"] = request.args["state"]
        else:
            return redirect(login_page(request))(environ, start_response)

        claims = claims_of(bearer)
        if claims is None:
            return Response("Unauthorized", 401)(environ, start_response)
        environ.update({f"OIDC-{name}": str(value) for name, value in claims.items()})
        return keystone(environ, start_response)

    return front
