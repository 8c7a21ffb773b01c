"""Every change to Faust 0.15.6 and aiokafka 0.15, each with its reason. Nothing else uses their internals."""
