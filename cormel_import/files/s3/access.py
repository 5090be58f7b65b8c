"""Describe how a bucket is reached, for the libraries that read lake tables by themselves."""

from dataclasses import dataclass, field

from cormel_import.errors import CormelError


class AccessDeniedError(CormelError):
    """The credentials do not allow a request."""


@dataclass(frozen=True)
class S3Access:
    """Holds a bucket's address and credentials. Without a key, requests are not signed."""

    region: str
    # This is None for AWS itself.
    endpoint: str | None
    key_id: str | None = field(repr=False)
    secret: str | None = field(repr=False)
    token: str | None = field(repr=False)

    def object_store_options(self) -> dict[str, str]:
        """Return the settings of Rust's `object_store`, which deltalake and polars use."""
        options = {
            "aws_region": self.region,
            "aws_endpoint_url": self.endpoint,
            "aws_allow_http": "true" if (self.endpoint or "").startswith("http:") else None,
            "aws_access_key_id": self.key_id,
            "aws_secret_access_key": self.secret,
            "aws_session_token": self.token,
            "aws_skip_signature": None if self.key_id else "true",
        }
        return {name: value for name, value in options.items() if value}

    def hide_credentials(self, text: str) -> str:
        """Return a library's message without the credentials, which a server's reply may quote."""
        for value in filter(None, (self.token, self.secret, self.key_id)):
            text = text.replace(value, "***")
        return text
