const char *topology = "p4d-24xl-topo.xml";
