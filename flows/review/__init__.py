"""`speechwash review`: a local web app in which to hear every clip, and overrule `clean`."""
