"""The names of backups' files and secrets. Every command needs these, and few need the other modules."""

from typing import Literal

# The ids that a sandbox's files can have: subordinate ones, any of the host's, or the account's alone.
IdKind = Literal["subordinate", "host", "own"]

# In the policy folder.
SCRIPT, SETTINGS, SECRETS = "backup", "backup.json", "backup-secrets"
RESTORE_JOURNAL, HALF_RESTORED, RESTORED = ".restore.json", ".half-restored", ".restored"

# No stack could ever give its agent a secret that begins with HERMES_.
BACKUP_SECRETS = tuple(f"HERMES_BACKUP_{name}" for name in ("PASSWORD", "KEY_ID", "SECRET_KEY", "SSH_KEY"))
PASSWORD, KEY_ID, SECRET_KEY, SSH_KEY = BACKUP_SECRETS
