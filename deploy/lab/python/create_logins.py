"""Makes the lab's administrator, and writes its password and tokens to the file "tokens"."""

import os
import secrets
from pathlib import Path

import django


def main() -> None:
    django.setup()
    from users.models import Token, User

    password, v1 = secrets.token_hex(12), secrets.token_hex(20)
    user, _ = User.objects.get_or_create(username="lab", defaults={"is_superuser": True})
    user.set_password(password)
    user.save()

    if hasattr(Token, "version"):
        Token(user=user, version=1, token=v1).save()
        v2 = Token(user=user)
        v2.save()
        newest = f"nbt_{v2.key}.{v2.token}"
    else:  # Before NetBox 4.5 there is one kind of token.
        Token(user=user, key=v1).save()
        newest = v1

    Path(os.environ["NETBOX_ROOT"], "tokens").write_text(
        f"export PVEBOX_NETBOX_TOKEN={newest}\n"
        f"export PVEBOX_LAB_V1_TOKEN={v1}\n"
        f"export PVEBOX_LAB_PASSWORD={password}\n"
    )


if __name__ == "__main__":
    main()
