"""The 3GPP face: abnormal behaviour by TS 29.520, Release 17."""
