"""The classifier under CKKS, by Microsoft SEAL through the optional package TenSEAL."""
