"""The rules of OpenVINO's ops."""
