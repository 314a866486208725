<node>
  <interface name="com.odinlink.Tb5Daemon">
    <method name="GetDevices">
      <arg name="devices" type="a(iss)" direction="out"/>
    </method>
    <method name="GetPeerInfo">
      <arg name="device_index" type="i" direction="in"/>
      <arg name="uuid" type="s" direction="out"/>
      <arg name="link_speed_gbps" type="u" direction="out"/>
      <arg name="link_width" type="u" direction="out"/>
      <arg name="state" type="s" direction="out"/>
      <arg name="vendor_name" type="s" direction="out"/>
      <arg name="device_name" type="s" direction="out"/>
    </method>
    <method name="RunTest">
      <arg name="device_index" type="i" direction="in"/>
      <arg name="test_type" type="s" direction="in"/>
      <arg name="test_id" type="s" direction="out"/>
    </method>
    <method name="CancelTest">
      <arg name="test_id" type="s" direction="in"/>
      <arg name="success" type="b" direction="out"/>
    </method>
    <method name="GetTestStatus">
      <arg name="test_id" type="s" direction="in"/>
      <arg name="state" type="s" direction="out"/>
      <arg name="progress_pct" type="u" direction="out"/>
      <arg name="current_subtest" type="s" direction="out"/>
    </method>
    <method name="GetTestResult">
      <arg name="test_id" type="s" direction="in"/>
      <arg name="result_json" type="s" direction="out"/>
    </method>
    <method name="SetSyncFolder">
      <arg name="path" type="s" direction="in"/>
      <arg name="success" type="b" direction="out"/>
    </method>
    <method name="GetSyncFolder">
      <arg name="path" type="s" direction="out"/>
    </method>
    <method name="GetSyncStatus">
      <arg name="enabled" type="b" direction="out"/>
      <arg name="files_pending" type="u" direction="out"/>
      <arg name="bytes_transferred" type="t" direction="out"/>
      <arg name="last_sync_time" type="s" direction="out"/>
    </method>
    <method name="SetSyncEnabled">
      <arg name="enabled" type="b" direction="in"/>
    </method>
    <method name="ListFiles">
      <arg name="dir_path" type="s" direction="in"/>
      <arg name="files_json" type="s" direction="out"/>
    </method>
    <method name="FetchFile">
      <arg name="rel_path" type="s" direction="in"/>
      <arg name="success" type="b" direction="out"/>
    </method>
    <method name="TransferFile">
      <arg name="rel_path" type="s" direction="in"/>
      <arg name="success" type="b" direction="out"/>
    </method>
    <method name="RemoveLocalCopy">
      <arg name="rel_path" type="s" direction="in"/>
      <arg name="success" type="b" direction="out"/>
    </method>
    <method name="RemoveFromPeer">
      <arg name="rel_path" type="s" direction="in"/>
      <arg name="success" type="b" direction="out"/>
    </method>
    <method name="GetRcclStats">
      <arg name="stats_json" type="s" direction="out"/>
    </method>
    <method name="GetVersion">
      <arg name="version" type="s" direction="out"/>
    </method>
    <method name="GetLocalSystemInfo">
      <arg name="cpus" type="a(suuu)" direction="out"/>
      <arg name="total_mb" type="u" direction="out"/>
      <arg name="free_mb" type="u" direction="out"/>
      <arg name="gpus" type="a(suu)" direction="out"/>
    </method>
    <method name="GetPeerSystemInfo">
      <arg name="device_index" type="i" direction="in"/>
      <arg name="cpus" type="a(suuu)" direction="out"/>
      <arg name="total_mb" type="u" direction="out"/>
      <arg name="free_mb" type="u" direction="out"/>
      <arg name="gpus" type="a(suu)" direction="out"/>
    </method>
    <method name="GetRecentLogs">
      <arg name="lines" type="u" direction="in"/>
      <arg name="text" type="s" direction="out"/>
    </method>
    <signal name="DeviceAdded">
      <arg name="device_index" type="i"/>
      <arg name="device_name" type="s"/>
    </signal>
    <signal name="DeviceRemoved">
      <arg name="device_index" type="i"/>
    </signal>
    <signal name="PeerStateChanged">
      <arg name="device_index" type="i"/>
      <arg name="new_state" type="s"/>
    </signal>
    <signal name="TestProgress">
      <arg name="test_id" type="s"/>
      <arg name="progress_pct" type="u"/>
      <arg name="current_subtest" type="s"/>
    </signal>
    <signal name="TestCompleted">
      <arg name="test_id" type="s"/>
      <arg name="success" type="b"/>
      <arg name="summary" type="s"/>
    </signal>
    <signal name="SyncFileTransferred">
      <arg name="filename" type="s"/>
      <arg name="direction" type="s"/>
      <arg name="bytes" type="t"/>
    </signal>
    <signal name="SyncConflict">
      <arg name="filename" type="s"/>
      <arg name="resolution" type="s"/>
    </signal>
    <property name="DaemonState" type="s" access="read"/>
    <property name="ConnectedPeerCount" type="u" access="read"/>
    <property name="SyncEnabled" type="b" access="readwrite"/>
  </interface>
  <interface name="odl.Desktop1">
    <method name="GetStatus">
      <arg name="status_json" type="s" direction="out"/>
    </method>
    <method name="Pair">
      <arg name="host" type="s" direction="in"/>
      <arg name="key" type="s" direction="in"/>
    </method>
    <method name="Unpair">
      <arg name="host" type="s" direction="in"/>
    </method>
    <method name="List">
      <arg name="host" type="s" direction="in"/>
      <arg name="path" type="s" direction="in"/>
      <arg name="files_json" type="s" direction="out"/>
    </method>
    <method name="Fetch">
      <arg name="host" type="s" direction="in"/>
      <arg name="path" type="s" direction="in"/>
      <arg name="summary_json" type="s" direction="out"/>
    </method>
    <method name="Push">
      <arg name="host" type="s" direction="in"/>
      <arg name="path" type="s" direction="in"/>
      <arg name="summary_json" type="s" direction="out"/>
    </method>
    <method name="Remove">
      <arg name="host" type="s" direction="in"/>
      <arg name="path" type="s" direction="in"/>
      <arg name="there" type="b" direction="in"/>
    </method>
    <method name="Cancel">
      <arg name="transfers" type="u" direction="out"/>
    </method>
    <signal name="StatusChanged"/>
  </interface>
</node>
