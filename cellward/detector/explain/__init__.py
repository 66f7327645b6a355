"""Why a window scored as it did. Only `deep` needs PyTorch."""
