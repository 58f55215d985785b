"""AWS Signature Version 4 request signing, for Amazon OpenSearch Service."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from expander.errors import ExpanderError

_SERVICE_NAME = "es"


class Signer:
    def __init__(self, region: str) -> None:
        self._region = region

    def sign_request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> dict[str, str]:
        """Return `headers` with the signature headers added."""
        try:
            from botocore.auth import SigV4Auth
            from botocore.awsrequest import AWSRequest
            from botocore.exceptions import BotoCoreError, ClientError
        except ImportError:
            raise ExpanderError(
                "EXPANDER_AWS_REGION requires the `aws` extra: pip install '.[aws]'"
            ) from None
        # botocore signs the query string of a URL verbatim, but AWS first percent-encodes `,` and `*`.
        base_url, _, query = url.partition("?")
        params = dict(parse_qsl(query, keep_blank_values=True))
        request = AWSRequest(method, base_url, headers=headers, data=body, params=params)
        try:
            if (credentials := self._credentials) is None:
                raise ExpanderError("EXPANDER_AWS_REGION is set, but no AWS credentials were found")
            # Role credentials can expire during a long build. `get_frozen_credentials` refreshes them.
            SigV4Auth(credentials.get_frozen_credentials(), _SERVICE_NAME, self._region).add_auth(request)
        except (BotoCoreError, ClientError) as error:
            raise ExpanderError(f"cannot get AWS credentials: {error}") from error
        return dict(request.headers)

    @cached_property
    def _credentials(self) -> Any:
        from botocore.session import get_session

        return get_session().get_credentials()
