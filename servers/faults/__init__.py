"""The whole stack on this machine, while its processes, links, disks and a certificate fail."""
