hermes_firewall_proxy: {}
hermes_firewall_direct: []
hermes_firewall_own_ports: []
