<?xml version="1.0" encoding="UTF-8"?>
<!-- Buffers that hold whole frames. Nodes load this by themselves; it suits camera drivers too. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>large_shared_memory</transport_id>
        <type>SHM</type>
        <segment_size>67108864</segment_size>
        <maxMessageSize>8388608</maxMessageSize>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>udp</transport_id>
        <type>UDPv4</type>
        <!-- As ROS 2 sets it for discovery on localhost. -->
        <maxInitialPeersRange>32</maxInitialPeersRange>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="tiercel" is_default_profile="true">
      <rtps>
        <!-- A new process often misses the one answer to its first announcement, and must then
             wait for our next, which by default is up to 3 s away. -->
        <builtin>
          <discovery_config>
            <leaseAnnouncement><sec>1</sec><nanosec>0</nanosec></leaseAnnouncement>
          </discovery_config>
        </builtin>
        <userTransports>
          <transport_id>large_shared_memory</transport_id>
          <transport_id>udp</transport_id>
        </userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
