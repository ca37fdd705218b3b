<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="org.hexlm">
  <uses-sdk android:minSdkVersion="31" />
  <application>
    <!-- The NPU's driver. A device without it runs the model on its CPU. -->
    <uses-native-library android:name="libcdsprpc.so" android:required="false" />
  </application>
</manifest>
