"""What truststore, and so httpx2, takes from beneath the stand-in for `ssl`."""

ENCODING_PEM, ENCODING_DER = 1, 2
