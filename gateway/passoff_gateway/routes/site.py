"""The list of functions, and the files that the pages load."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from passoff_gateway.gateway import Gateway
from passoff_gateway.pages.assets import ASSETS
from passoff_gateway.pages.views import index_page
from passoff_gateway.replies import PRIVATE, json_reply, wants_page


async def index(gateway: Gateway, request: Request) -> Response:
    trusted = gateway.has_token(request)
    specs = sorted((spec for spec in await gateway.store.catalog.all() if spec.public or trusted), key=lambda s: s.name)
    if wants_page(request):
        return index_page(specs)
    listed = [
        {"name": spec.name, "description": spec.description, "public": spec.public, "url": f"/f/{spec.name}"}
        for spec in specs
    ]
    return json_reply({"functions": listed})


async def asset(gateway: Gateway, request: Request) -> Response:
    found = ASSETS.get(request.path_params["name"])
    if found is None:
        raise HTTPException(404)
    # During an upgrade, an old gateway may be asked for the new version. Its answer must not be kept under that name.
    lasting = {"cache-control": "max-age=31536000, immutable"} if request.query_params.get("v") == found.version else {}
    return Response(found.content, headers=PRIVATE | lasting, media_type=found.media_type)
